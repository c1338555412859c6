"""Opens a study's corpora, and puts their splits and features into the store."""
