"""The gates and stages that applications add to a build. `lsa_pipeline.api` passes them to the pipeline."""
