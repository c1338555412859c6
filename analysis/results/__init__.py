"""A study's design and scores, from its store or from anyone's CSV."""
