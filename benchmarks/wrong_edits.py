"""Edits that make a top-rated MTRAG answer wrong: the row's id, a pattern, and what replaces it. Model-labelled.

Each changed figure or name is one that the reference gives.
"""

WRONG_EDITS = {
    "another figure": [
        ("204", "1863", "1873"),
        ("223", "thirteenth", "ninth"),
        ("285", "June 19", "June 26"),
        ("286", "19 June", "24 June"),
        ("384", "40%", "25%"),
        ("386", "315", "215"),
        ("468", "25 million", "35 million"),
    ],
    "another name": [
        ("204", "England", "Scotland"),
        ("205", "rugby football", "Gaelic football"),
        ("219", "Maine", "Vermont"),
        ("288", "RSA", "ECC"),
        ("314", "Editor", "Viewer"),
        ("317", "Cloud Trust and Enablement", "Cloud Billing Operations"),
        ("384", "Amazon", "Orinoco"),
    ],
    "a negation": [
        ("202", "is the most", "is not the most"),
        ("205", "Yes, American football evolved", "No, American football did not evolve"),
        ("284", "Advisor scans", "Advisor does not scan"),
        ("287", "uses new architecture and a different", "does not use new architecture or a different"),
        ("289", "is hosted and", "is not hosted or"),
        ("300", "were introduced", "were not introduced"),
        ("311", "Yes, you are charged", "No, you are not charged"),
    ],
    "the main point left out": [
        ("201", "^.*whereas in the US", "The name depends on the country. In the US"),
        ("219", "starts from.* and |, eventually.*Bay", ""),
        ("287", "^.*?versions. | In version 4.*", ""),
        ("306", "(?<=Subscription\\.).*", ""),
        ("311", "^.*(?=You can view)", ""),
        ("314", "^.*expired, you(.*help).*", r"You\1."),
        ("315", "^.*or contact", "You can contact"),
    ],
}
