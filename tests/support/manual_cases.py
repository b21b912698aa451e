"""Tasks and system descriptions for the real manuals. Both are fictional and were written by a model."""

import csv
import shutil

TASKS = {
    "FM21-76_DirectionFinding": [
        "Determine east and west from the shadow that a stick casts in the sun.",
        "Find north and south with the hour hand of a watch.",
        "Estimate direction at night from the illuminated side of the moon.",
        "Locate the North Star using the Big Dipper and Cassiopeia.",
        "Identify the Southern Cross to find south in the Southern Hemisphere.",
        "Improvise a compass by magnetizing a needle and floating it on water.",
        "Judge direction from moss, tree growth rings and snow on slopes.",
    ],
    "FM21-76_Medicine": [
        "Monitor personnel for dehydration and replace lost fluids and electrolytes.",
        "Maintain personal hygiene, including care of teeth, feet and blisters, to prevent infection.",
        "Clear obstructed airways and restore breathing to unconscious victims.",
        "Control severe bleeding with direct pressure, dressings, pressure points or tourniquets.",
        "Treat injured persons for shock.",
        "Splint fractures and reduce dislocated joints.",
        "Treat snakebites, spider bites and bee or scorpion stings.",
        "Clean and dress open wounds and treat skin infections, boils and rashes.",
        "Give first aid for burns, frostbite, hypothermia and heatstroke.",
        "Treat diarrhea and intestinal parasites with field remedies.",
    ],
    "FM21-76_Shelter": [
        "Select shelter sites that are concealed and safe from floods, avalanches and falling rocks.",
        "Erect a lean-to or tent from a poncho, rope and stakes.",
        "Construct tepees from parachute canopy and poles.",
        "Build a field-expedient lean-to from poles, saplings and vines.",
        "Build a raised swamp bed on marshy ground.",
        "Construct debris huts with a ridgepole and insulating material.",
        "Dig a snow pit shelter around an evergreen tree.",
        "Dig trenches in sand to make shade shelters on beaches or in deserts.",
    ],
    "FM21-76_Signaling": [
        "Build signal fires in a triangle to show distress.",
        "Generate smoke that contrasts with the background to attract rescuers.",
        "Fire pen flares, tracer ammunition or star clusters to alert search aircraft.",
        "Aim a signal mirror to flash sunlight at aircraft.",
        "Deploy sea dye markers to mark a position on water.",
        "Transmit distress calls with survival radios, whistles or gunshots.",
        "Send SOS in Morse code and lay out ground-to-air emergency symbols.",
        "Vector rescue aircraft to a landing site by radio.",
    ],
    "FM21-76_Water": [
        "Locate sources of drinking water in deserts, on beaches and at sea.",
        "Collect dew and rain with cloth and containers.",
        "Obtain drinkable liquid from bamboo, vines, banana trees and coconuts.",
        "Construct aboveground stills from plastic bags and green vegetation.",
        "Dig belowground solar stills and cover them with plastic sheet.",
        "Purify water by boiling or with iodine or chlorine tablets.",
        "Filter muddy water through layers of sand, charcoal and cloth.",
    ],
    "NOAA_Field_Procedures_Manual_ch2": [
        "Review hydrographic survey project instructions and prior surveys.",
        "Organize digital survey data under standard directories and file names.",
        "Plan horizontal and vertical control, including tide gauges.",
        "Notify mariners and local fishermen of planned survey operations.",
        "Set line spacing for multibeam echosounder and side scan sonar coverage.",
        "Plan crosslines to check mainscheme soundings.",
        "Plan searches for charted wrecks and obstructions.",
        "Choose locations for bottom samples.",
    ],
}

SYSTEMS = {
    "FM21-76_DirectionFinding": "A handheld navigation aid finds north from the sun, the moon and the stars, "
    "and has a magnetic compass.",
    "FM21-76_Medicine": "A trauma kit for treating casualties. The medic stops bleeding, opens the airway, "
    "splints broken bones and dresses wounds, burns and bites.",
    "FM21-76_Shelter": "A modular field shelter kit with poles, rope and a waterproof canopy. The crew "
    "picks a site and sets up an insulated shelter in snow, desert or swamp.",
    "FM21-76_Signaling": "A rescue beacon kit with flares, smoke, a strobe light, a mirror and a radio. "
    "Survivors use it to signal search aircraft.",
    "FM21-76_Water": "A portable unit produces drinking water in the field. The operator finds water "
    "sources, distills water with a solar still, and filters and disinfects it.",
    "NOAA_Field_Procedures_Manual_ch2": "An autonomous survey boat with multibeam and side scan sonar. The "
    "operator plans survey lines, searches for wrecks and manages the survey data.",
}


def write_courses(data_directory, directory, chapters_by_course):
    """Write a directory of chapters for each course, and return the sources of a build.

    Each chapter has a job composed of its tasks, and a member who has performed them. Its name is their id.
    """
    for course, chapters in chapters_by_course.items():
        (directory / "courses" / course).mkdir(parents=True)
        for chapter in chapters:
            shutil.copyfile(
                data_directory / "manuals" / "markdown" / f"{chapter}.md",
                directory / "courses" / course / f"{chapter}.md",
            )
    with (directory / "tasks.csv").open("w", newline="") as file:
        rows = [
            [f"{job}-{index}", task, job, 1]
            for job, tasks in TASKS.items()
            for index, task in enumerate(tasks)
        ]
        csv.writer(file).writerows([["id", "text", "job", "hours"], *rows])
    tasks = {"path": str(directory / "tasks.csv")}
    return [
        {**tasks, "kind": "task", "id": "id", "text": "text", "group_by": {"job": "job"}},
        {**tasks, "kind": "member", "id": "job", "parts": "task", "part_id": "id", "weight": "hours"},
        {
            "kind": "extract",
            "path": str(directory / "courses"),
            "group_by": {"course": "$folder", "unit": "$file"},
        },
    ]


def drop_words(path):
    """Drop every fifth word, so that a copy is no longer verbatim."""
    lines = [line.split(" ") for line in path.read_text("utf-8").split("\n")]
    kept = (" ".join(word for index, word in enumerate(line) if index % 5 != 4) for line in lines)
    path.write_text("\n".join(kept), "utf-8")
