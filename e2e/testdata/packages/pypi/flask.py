# Needs: Flask==3.1.3 (web)
from flask import Flask, request, session
from werkzeug.security import generate_password_hash

app = Flask(__name__)
app.secret_key = "dummy"


@app.post("/users")
def register():
    session["name"] = request.form["name"]
    return {"hash": generate_password_hash(request.form["password"], "pbkdf2:sha256:1")}


def main(params):
    response = app.test_client().post("/users", data={"name": "Ada", "password": "dummy"})
    assert response.status_code == 200, response.text
    return response.json
