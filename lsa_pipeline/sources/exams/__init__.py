"""The readers of exam banks: Moodle XML, GIFT, Aiken and QTI."""
