"""A synthetic workforce. No query in the tests shares a word with its expected result."""

TASKS = {
    "t1": "Repair the brakes of cars and trucks.",
    "t2": "Replace the worn tyres of cars and trucks.",
    "t3": "Give injections to patients on the ward.",
    "t4": "Dress the wounds of patients on the ward.",
    "t5": "Write Python programs for the company's servers.",
    "t6": "Design SQL databases for the company's servers.",
    "t7": "Bake bread in the kitchen's ovens.",
    "t8": "Roast meat in the kitchen's ovens.",
}
RECORDS = [
    ("mechanic", "t1", 3),
    ("mechanic", "t2", 1),
    ("nurse", "t3", 1),
    ("nurse", "t4", 1),
    ("coder", "t5", 1),
    ("coder", "t6", 1),
    ("cook", "t7", 1),
    ("cook", "t8", 1),
    ("idle", "t8", 0),
]
SOURCES = [
    {"kind": "task", "path": "tasks.csv", "id": "id", "text": "text"},
    {
        "kind": "person",
        "path": "records.csv",
        "id": "id",
        "parts": "task",
        "part_id": "task",
        "weight": "hours",
    },
]


def write_workforce_corpus(project, tasks=TASKS, records=RECORDS):
    project.write_documents(tasks, "tasks.csv")
    project.write_csv("records.csv", "id,task,hours", records)
    project.write_csv(
        "taxonomy.csv",
        "id,label,type",
        [("py", "Python", "knowledge"), ("sql", "SQL", "knowledge"), ("bake", "bake bread", "hard")],
    )
