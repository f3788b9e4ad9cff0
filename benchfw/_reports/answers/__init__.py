"""What a run has found, in the sentences that the terminal, Markdown and the page all show."""
