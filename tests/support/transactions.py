"""Minimal versions for tests of the store, which verifies a build's files but does not parse them."""

from lsa_pipeline.store.manifest import BASE_FORMAT, AnalyzerSettings, Basis, KindFiles, Manifest


def stage_version(transaction, fingerprint):
    """Write four files that each repeat `fingerprint`, and return their manifest."""
    terms, term_vectors, objects, vectors = (
        transaction.staging_directory.write(name, f"{name} of {fingerprint}\n".encode() * 20)
        for name in ["terms.parquet", "terms.arrow", "objects/0.parquet", "vectors/0.arrow"]
    )
    basis = Basis(
        id="basis",
        rule=AnalyzerSettings("none", [], []),
        weighting="none",
        documents=1,
        terms=terms,
        term_vectors=term_vectors,
        singular_values=[1.0],
        residuals=[0.0],
        converged=True,
        steps=1,
        variance_explained=1.0,
        unknown_share=0.0,
    )
    return Manifest(
        format=BASE_FORMAT,
        created="2027-01-01T00:00:00Z",
        package_version="0",
        config={},
        fingerprint=fingerprint,
        inputs=[],
        sources=[],
        basis=basis,
        kinds={
            "document": KindFiles(
                count=1, without_direction=0, objects=[objects], vectors=[vectors], parts=[], keywords=[]
            )
        },
        tables=[],
        timings={},
    )


def publish_versions(store, *fingerprints):
    """Publish one version for each fingerprint, and return the last."""
    for fingerprint in fingerprints:
        with store.begin_transaction() as transaction:
            version = transaction.publish(stage_version(transaction, fingerprint))
    return version
