"""`--cluster`: the client, and what runs in a Dask worker."""
