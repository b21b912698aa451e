"""The stages of a build: typed functions of a `StageContext` and of the results of earlier stages."""
