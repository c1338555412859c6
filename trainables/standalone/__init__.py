"""The trainables that a user hands to their own Tuner. They read the store, and never write to it."""
