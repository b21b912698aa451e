"""The input of the frozen stores. All of it is synthetic, including the encoder."""

import json
from datetime import date
from string import ascii_lowercase

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from onnx import TensorProto, helper, numpy_helper

TASKS = """id,trade,text
T1,mechanic,Repair a leak in the fuel pump of a jet engine.
T2,mechanic,Inspect the engine and the fuel lines for cracks.
T3,mechanic,"Replace the oil filter, then test the oil pump for a leak."
T4,mechanic,Test a jet engine after repair.
T5,medic,Dress the wound and treat the patient for shock.
T6,medic,Stop the bleeding of a wound with a tourniquet.
T7,medic,Inspect a patient for bleeding and replace the dressing.
T8,medic,Перевязать рану.
T9,technician,Configure the router and the firewall of a network.
T10,technician,Test network cables and replace a router.
T11,technician,Read the firewall logs for an attack on the network.
T12,technician,
"""
RECORDS = """person,task,hours
Zoë,T1,30
Zoë,T3,10
007,T5,8
007,T6,2
007,T9,1
Kim,T9,5
Kim,T11,7
Erased,T2,4
"""
PEOPLE = pa.table(
    {
        "person": ["Zoë", "007", "Kim", "Erased"],
        "years": [9, 3, 9, None],
        "joined": [date(2018, 3, 1), None, date(2017, 9, 30), date(2020, 1, 1)],
    }
)
pq.write_table(PEOPLE, _people_parquet := pa.BufferOutputStream())
INPUT = {
    "tasks.csv": TASKS.encode(),
    "records.csv": RECORDS.encode(),
    "people.parquet": _people_parquet.getvalue().to_pybytes(),
    "manuals/engines.md": b"# Fuel\nA fuel pump can leak.\n\n# Oil\nReplace the oil filter of the engine.\n",
    "manuals/networks.md": b"# Routers\nA router joins network cables. Configure its firewall.\n",
    "skills.csv": b"id,label,type\nS1,repair engines,hard\nS2,firewall,knowledge\nS3,treat patients,soft\n",
    "reading.csv": b"text\nShock follows bleeding.\nLogs show an attack.\nCracks in lines need repair.\n",
}
SETTINGS = {
    "store": "space",
    "dimensions": 6,
    "phrases": ["fuel pump"],
    "encoder": "encoder",
    "skills": {"taxonomy": "skills.csv", "encoder": "none", "top": 2},
    "shard_size": 400,  # so that a kind has several files
    "sources": [
        {"kind": "task", "path": "tasks.csv", "id": "id", "text": "text", "group_by": {"trade": "trade"}},
        {
            "kind": "person",
            "path": "records.csv",
            "id": "person",
            "parts": "task",
            "part_id": "task",
            "weight": "hours",
        },
        {"kind": "person", "path": "people.parquet", "id": "person", "keep": ["years", "joined"]},
        {"kind": "passage", "path": "manuals", "group_by": {"manual": "$file"}},
        {"kind": "reading", "path": "reading.csv", "background": True},
    ],
    "tables": [{"from": "task", "to": "task", "top": 3}, {"from": "person", "to": "trade", "top": 2}],
}


def create_encoder_files():
    """Return the files of a model that embeds a text as the mean of a random vector for each letter."""
    letters = np.random.default_rng(0).normal(size=(len(ascii_lowercase), 12)).astype(np.float32)
    graph = helper.make_graph(
        [helper.make_node("Gather", ["letters", "input_ids"], ["states"])],
        "letters",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["texts", "tokens"])],
        [helper.make_tensor_value_info("states", TensorProto.FLOAT, ["texts", "tokens", letters.shape[1]])],
        [numpy_helper.from_array(letters, "letters")],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    vocabulary = {letter: index for index, letter in enumerate(ascii_lowercase)}
    tokenizer = {"version": "1.0", "model": {"type": "BPE", "vocab": vocabulary, "merges": []}}
    return {
        "encoder/config.json": json.dumps({"model_type": "letters"}).encode(),
        "encoder/tokenizer.json": json.dumps(tokenizer).encode(),
        "encoder/onnx/model.onnx": model.SerializeToString(),
    }
