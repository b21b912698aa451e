# A small space from the made-up files in examples/. Paths start at this file.
store: ../spaces/example
language: english
dimensions: 20  # a corpus this small has few themes; a real one wants the default, 300

sources:
  - kind: task
    path: ../examples/tasks.csv
    id: task_id
    text: task

  # An occupation is composed of its tasks, and takes its title from a second file.
  - {kind: occupation, path: ../examples/tasks.csv, id: occupation_id, parts: task, part_id: task_id}
  - {kind: occupation, path: ../examples/occupations.csv, id: occupation_id, keep: [title, field]}

  # A person is composed of the tasks on their service record, weighted by time spent.
  - kind: person
    path: ../examples/service_records.csv
    id: person_id
    parts: task
    part_id: task_id
    weight: hours
  - {kind: person, path: ../examples/people.csv, id: person_id, keep: [occupation_id, years, test_score]}

  # Documents are cut into passages; each file also becomes a chapter, composed of them.
  - kind: passage
    path: ../examples/manual
    group_by: {chapter: $file}

  # An item's text is its question and its correct option.
  - kind: item
    path: ../examples/exams/*.csv
    text: question
    answer: key
    group_by: {test: $file}

tables:
  - {from: occupation, to: occupation, top: 5}
  - {from: person, to: occupation, top: 3}
  - {from: task, to: passage, top: 3}
  - {from: item, to: passage, top: 3}
