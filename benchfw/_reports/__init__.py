"""Tables, charts and exports: pure functions of records."""
