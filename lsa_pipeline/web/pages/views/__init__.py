"""The pages' routes, with one router in each module.

Form fields are named after URL parameters, which shared links contain, so they must not be renamed. Error
messages are shown to analysts, so they avoid technical terms.
"""
