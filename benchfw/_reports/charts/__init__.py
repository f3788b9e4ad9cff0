"""What the charts show, as plain data. The page's script and `image.py` draw it."""
