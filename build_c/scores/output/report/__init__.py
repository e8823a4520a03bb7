"""The page of `score --report`: one HTML file that needs no network and no script."""
