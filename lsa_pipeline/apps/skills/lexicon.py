"""Word lists and prototype phrases for skill extraction.

The prototypes are compared by embedding, so a multilingual encoder matches them in any language.
"""

# Product names that, in lower case, are usually common words.
HOMONYM_PATTERN = (
    "(?:access|basic|chef|go|less|make|notion|outlook|salt|slack|spark|spring|swift|team|unity|window|word)s?"
    r"|excel (?:at|in)|react (?:to|\w+ly)"
)

# Software vendors whose names are often omitted from a product's name.
VENDOR_PATTERN = (
    "Adobe|Amazon|Apache|Apple|Atlassian|Autodesk|Google|IBM|JetBrains|Microsoft|MS|Oracle|Red Hat|SAP"
)

# Nouns that a single letter often labels. That letter is not a programming language.
LETTER_CLASSIFIER_PATTERN = (
    "(?:categor(?:y|ies)|cat|class|vitamin|hepatitis|type|grade|plan|section|appendix|annex|part|group|block"
    "|building|room|level|band|schedule|series|option|phase|zone|gate|form|model|licen[cs]e|tier|track|unit"
    r"|категори\w+|класса?|витамин\w*|гепатит\w*|типа?|групп\w|корпус\w?)"
)

# Capitalized words that are not part of a person's name when they stand next to a letter.
NON_NAME_PATTERN = (
    "Learn|Use|Know|Master|Write|Study|Advanced|Basic|Intermediate|Introductory|Applied|Embedded|Modern|Practical"
    "|Objective|Visual|Senior|Junior|Strong|Good|Expert|In|With|And|Or|For|To|The|This|These|It|We|You|They|An"
    "|Students?|Learners?|Course|Skills?|Experience|Knowledge|Language|Programmer|Developer|Engineer|Studio|Shiny"
    "|Markdown|Basics|Fundamentals|Essentials|Packages?|Data|Code|Python|Java|Linux|Excel|Also|Then|Next"
)

# Typical contexts of a skill.
SKILL_PROTOTYPES = (
    "experience with these tools and technologies",
    "good knowledge and understanding of the subject",
    "strong skills and the ability to do it",
    "you will learn how to apply these methods",
    "you will design, build, analyse and manage",
    "proficiency is required",
)

# Typical content that mentions no skill.
OFF_TOPIC_PROTOTYPES = (
    # Employment conditions
    "salary, bonus and pension",
    "we offer benefits, holidays and insurance",
    "free snacks, drinks and parties",
    "a modern office in the city centre",
    "place of work",
    "full-time job, working hours",
    "career opportunities",
    "send us your application and CV",
    "the deadline for applications",
    "candidates will be invited to an interview",
    "contact us for further information",
    "our company is a leader in its market",
    "we are an equal opportunity employer",
    "join our friendly team",
    "the department and faculty of the university",
    # Course administration
    "this course",
    "lectures, videos and assignments",
    "students and learners",
    "earn a certificate",
    "enrol today for a fee",
    # Casual conversation
    "the weather was nice yesterday",
    "we had lunch and went for a walk",
    "my family and friends at home",
    "she said that he was late",
    "the cat and the dog slept in the garden",
    "it opens on Monday at ten",
    "hello, thank you and goodbye",
)
