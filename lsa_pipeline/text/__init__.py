"""Text analysis: tokenization, stemming, phrases and term weighting, shared by builds and queries."""
