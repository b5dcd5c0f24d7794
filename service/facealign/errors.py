"""The errors that a caller can cause. Each message names the cause, and the limit if any."""

from typing import ClassVar


class FacealignError(Exception):
    """An error with a stable `code`, and the HTTP status that the service answers it with."""

    code: ClassVar[str]
    status: ClassVar[int]


class BadParameter(FacealignError):
    code, status = "bad_parameter", 422


class NotAPhoto(FacealignError):
    code, status = "not_a_photo", 415


class DamagedPhoto(FacealignError):
    code, status = "damaged_photo", 422


class TooManyPixels(FacealignError):
    code, status = "too_many_pixels", 413


class UploadTooLarge(FacealignError):
    code, status = "upload_too_large", 413


class TooManyFiles(FacealignError):
    code, status = "too_many_files", 413


class NoFace(FacealignError):
    code, status = "no_face", 422


class NothingToScore(FacealignError):
    code, status = "nothing_to_score", 422


class ModelNotFound(FacealignError):
    code, status = "model_not_found", 404


class DamagedModel(FacealignError):
    code, status = "damaged_model", 503
