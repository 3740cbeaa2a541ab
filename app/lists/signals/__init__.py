"""What relevance is made of, and how each part is fitted."""
