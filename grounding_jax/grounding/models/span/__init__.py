"""Scores every span of a video on DeNet's encoders. It is our own method, and no paper's."""
