"""What a model is asked to do, and how its answers become figures: a file for each kind of prediction."""
