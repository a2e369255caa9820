# Needs: Django==5.2.20 (web)
import json

import django
from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.core.handlers.wsgi import WSGIHandler
from django.http import JsonResponse
from django.middleware.csrf import get_token
from django.test import RequestFactory
from django.urls import path


def log_in(request):
    request.session.create()
    return JsonResponse(
        {"csrf_token": get_token(request), "session_key": request.session.session_key, "hash": make_password("dummy")}
    )


class Routes:
    urlpatterns = [path("", log_in)]


settings.configure(
    SECRET_KEY="dummy",
    ALLOWED_HOSTS=["testserver"],
    ROOT_URLCONF=Routes,
    MIDDLEWARE=["django.contrib.sessions.middleware.SessionMiddleware", "django.middleware.csrf.CsrfViewMiddleware"],
    SESSION_ENGINE="django.contrib.sessions.backends.cache",
    PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
)
django.setup()
app = WSGIHandler()


def main(params):
    response = app.get_response(RequestFactory().get("/"))
    assert response.status_code == 200, response.content
    return json.loads(response.content)
