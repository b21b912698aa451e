"""Model-labelled pairs of a real manual and an O*NET occupation.

Constants were tuned on `tuning`, and revised once after `validation`. Never tune on `held_out`.
"""

import numpy as np

from lsa_pipeline.apps.curriculum import coverage
from lsa_pipeline.apps.curriculum.gaps import VERDICTS

FIRST_AID, MEDICINE = "pdf/FM4-25.11_First_Aid", "markdown/FM21-76_Medicine"
GLOSSARY, RADIO = "pdf/FAA-H-8083-32_Powerplant_Glossary", "pdf/CERT_Emergency_Communications"
HEALTH, TRANSECTS = "pdf/ATP6-22.5_Soldier_Health_Fitness", "docx/NPS_SOP_6_Monitoring_Transects"
SURVEY_SYSTEMS = "html/NOAA_Field_Procedures_Manual_ch1"
SURVEY_PLANNING = "markdown/NOAA_Field_Procedures_Manual_ch2"
SURVEY_DATA = "html/NOAA_Field_Procedures_Manual_ch3"

# The manual plainly serves the occupation.
RELATED_PAIRS = {
    "tuning": [
        (FIRST_AID, "29-2042.00"),  # emergency medical technicians
        (MEDICINE, "29-2043.00"),  # paramedics
        (SURVEY_DATA, "17-1022.00"),  # surveyors
        (GLOSSARY, "49-3011.00"),  # aircraft mechanics
        (RADIO, "43-5031.00"),  # public safety telecommunicators
        (TRANSECTS, "19-4071.00"),  # forest and conservation technicians
    ],
    "validation": [
        (FIRST_AID, "29-9091.00"),  # athletic trainers
        (FIRST_AID, "53-3011.00"),  # ambulance drivers and attendants
        (SURVEY_SYSTEMS, "17-3031.00"),  # surveying and mapping technicians
        (SURVEY_PLANNING, "17-1022.01"),  # geodetic surveyors
        (HEALTH, "21-1091.00"),  # health education specialists
        (RADIO, "11-9161.00"),  # emergency management directors
    ],
    "held_out": [
        (FIRST_AID, "29-2043.00"),  # paramedics
        (FIRST_AID, "33-9092.00"),  # lifeguards and ski patrol
        (MEDICINE, "29-2042.00"),  # emergency medical technicians
        (SURVEY_SYSTEMS, "17-1022.00"),  # surveyors
        (SURVEY_DATA, "17-3031.00"),  # surveying and mapping technicians
        (TRANSECTS, "19-1031.02"),  # range managers
    ],
}

_UNRELATED_OCCUPATIONS = {
    # Accountants, bakers, lawyers, real estate agents and musicians.
    "tuning": ["13-2011.00", "51-3011.00", "23-1011.00", "41-9022.00", "27-2042.00"],
    # Tellers, tailors, floral designers, tax preparers and bartenders.
    "validation": ["43-3071.00", "51-6052.00", "27-1023.00", "13-2082.00", "35-3011.00"],
    # Barbers, loan officers, jewelers and actors.
    "held_out": ["39-5011.00", "13-2072.00", "51-9071.00", "27-2011.00"],
}
# An occupation that another manual serves.
_MISMATCHED_PAIRS = {
    "tuning": [
        (FIRST_AID, "49-3011.00"),
        (FIRST_AID, "17-1022.00"),
        (SURVEY_DATA, "29-2042.00"),
        (GLOSSARY, "29-2043.00"),
        (RADIO, "49-3011.00"),
        (MEDICINE, "17-1022.00"),
    ],
    "validation": [
        (FIRST_AID, "17-3031.00"),
        (SURVEY_SYSTEMS, "29-9091.00"),
        (SURVEY_PLANNING, "53-3011.00"),
        (HEALTH, "17-1022.01"),
        (GLOSSARY, "21-1091.00"),
        (RADIO, "17-1022.01"),
    ],
    "held_out": [(GLOSSARY, "33-9092.00"), (SURVEY_SYSTEMS, "29-2043.00"), (MEDICINE, "17-3031.00")],
}
UNRELATED_PAIRS = {
    split: _MISMATCHED_PAIRS[split]
    + [(manual, code) for manual in dict(RELATED_PAIRS[split]) for code in occupations]
    for split, occupations in _UNRELATED_OCCUPATIONS.items()
}


def create_manual_sources(data_directory):
    """Return the sources of a space of O*NET, the manuals and general reading."""
    return [
        {
            "kind": "task",
            "path": f"{data_directory}/onet/db_29_0_excel/Task Statements.xlsx",
            "id": "Task ID",
            "text": "Task",
            "group_by": {"occupation": "O*NET-SOC Code"},
        },
        {"kind": "passage", "path": f"{data_directory}/manuals/*/*", "group_by": {"manual": "$file"}},
        {"kind": "reading", "path": f"{data_directory}/general/general-00000.parquet", "background": True},
    ]


def measure_verdicts(space, pairs):
    """Return the share of each of `VERDICTS` among the tasks or passages, in shape (len(pairs), 2, 3)."""
    results = [coverage(space, "manual", "occupation", [manual], [code]) for manual, code in pairs]
    counts = np.array([[len(getattr(result, name)) for name in VERDICTS] for result in results]).reshape(
        -1, 2, 3
    )
    return counts / counts.sum(axis=2, keepdims=True)
