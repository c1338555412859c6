"""Corpora: their lists, their audio and the protocol that splits them."""
