# The space that the deployment builds each night. Replace the sources with your own.
store: s3://${LSA_BUCKET}/spaces/documents
sources:
  - {kind: document, path: "s3://${LSA_BUCKET}/input/*.csv", id: id, text: [text]}
tables:
  - {from: document, to: document, top: 20}
