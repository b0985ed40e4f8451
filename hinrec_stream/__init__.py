"""A streaming recommender for microblogs and social feeds."""
