"""One declaration per suite: source rules, recipe, storage, export layout, metric and terms."""
