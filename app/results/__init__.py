"""Whether the recommendations pay: groups of users, list ids, and the verdict."""
