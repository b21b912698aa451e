# Public data sets that stand in for an organisation's own. They are not part of this project:
# set LSA_DATA to a folder that holds O*NET 29.0, the MMLU test files, some manuals and general reading.
store: ../spaces/public-data

sources:
  - kind: task
    path: ${LSA_DATA}/onet/db_29_0_excel/Task Statements.xlsx
    id: Task ID
    text: [Task]
    keep: [Task Type]

  - kind: occupation
    path: ${LSA_DATA}/onet/db_29_0_excel/Task Statements.xlsx
    id: O*NET-SOC Code
    parts: task
    part_id: Task ID
    keep: [Title]

  - kind: passage
    path: ${LSA_DATA}/manuals/markdown
    group_by: {manual: $file}

  - kind: item
    path: ${LSA_DATA}/exams/mmlu/*.csv
    columns: [question, A, B, C, D, key]
    text: [question]
    answer: key
    group_by: {test: $file}

  - kind: reading
    path: ${LSA_DATA}/general/*.parquet
    id: id
    text: [text]
    background: true

tables:
  - {from: occupation, to: occupation, top: 20}
  - {from: task, to: passage, top: 5}
  - {from: test, to: test, top: 10}
