"""`--why`: what bounds a case, and which remedies are faster."""
