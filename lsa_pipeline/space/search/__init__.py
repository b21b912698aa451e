"""Query parsing, scoring, top-k selection and explanation."""
