"""The ways to make the features of different devices alike."""
