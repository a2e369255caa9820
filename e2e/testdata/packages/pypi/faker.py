# Needs: Faker==40.83.0 (fake data)
from faker import Faker

fake = Faker()


def main(params):
    return {"uuid": fake.uuid4(), "password": fake.password(24), "words": " ".join(fake.words(12))}
