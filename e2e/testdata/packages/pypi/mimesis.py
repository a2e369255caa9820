# Needs: mimesis==22.2.0 (fake data)
from mimesis import Cryptographic, Person, Text

cryptographic, person, text = Cryptographic(), Person(), Text()


def main(params):
    return {"uuid": cryptographic.uuid(), "password": person.password(24), "words": " ".join(text.words(12))}
