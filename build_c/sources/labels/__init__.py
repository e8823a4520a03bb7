"""What an image is labelled with: its class or its mask."""
