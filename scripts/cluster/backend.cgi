#!/bin/sh
# Answers with the backend's version, the forwarded port and the request's body.
printf 'Content-Type: text/plain\r\n\r\n%s port=%s ' "$VERSION" "$HTTP_X_FORWARDED_PORT"
/bin/busybox head -c "${CONTENT_LENGTH:-0}"
