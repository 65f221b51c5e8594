"""The routes that a release might serve. Those that it does serve are recorded."""

import re
from collections.abc import Iterator

from support import aws
from support.access import Access
from support.rest import Rest, ok

TABLE = "/floeberg/v1/{bucket}/tables/{namespace}/{table}"

# The routes that neither the server nor an SDK lists, by service and method.
UNLISTED = {
    "open GET": "/healthz /readyz /metrics /console/sign-in",
    "iceberg GET": "/iceberg/v1/config /v1/config /iceberg/v1/{prefix}/table-ids/{id}/credentials",
    "iceberg POST": "/iceberg/v1/oauth/tokens /v1/oauth/tokens /iceberg/v1/{prefix}/table-ids/{id}/sign",
    "floeberg GET": f"""/floeberg/v1/accounts /floeberg/v1/backup/blobs/{{id}} /floeberg/v1/{{bucket}}/tables
        {TABLE} {TABLE}/owner {TABLE}/links {TABLE}/runs/{{id}}""",
    "floeberg POST": f"""/floeberg/v1/check /floeberg/v1/accounts /floeberg/v1/accounts/{{account}}/key
        /floeberg/v1/backup/records /floeberg/v1/{{bucket}}/tables/undrop /floeberg/v1/{{bucket}}/tables/purge
        {TABLE}/runs {TABLE}/import {TABLE}/rename""",
    "floeberg PUT": f"/floeberg/v1/backup/holds/{{id}} {TABLE}/owner",
    "floeberg DELETE": f"/floeberg/v1/accounts/{{account}} /floeberg/v1/backup/holds/{{id}} {TABLE}",
    "lance GET": "/lance/v1/table /lance/v1/namespace/{id}/list /lance/v1/namespace/{id}/table/list",
    "lance POST": """/lance/v1/namespace/{id}/create /lance/v1/namespace/{id}/describe
        /lance/v1/namespace/{id}/exists /lance/v1/namespace/{id}/drop /lance/v1/table/{id}/declare
        /lance/v1/table/{id}/create /lance/v1/table/{id}/register /lance/v1/table/{id}/describe
        /lance/v1/table/{id}/exists /lance/v1/table/{id}/rename /lance/v1/table/{id}/drop
        /lance/v1/table/{id}/deregister""",
    "s3 GET": """/{bucket} /{bucket}?list-type=2 /{bucket}?location /{bucket}?uploads /{bucket}/{key}
        /{bucket}/{key}?tagging /{bucket}/{key}?uploadId={id}""",
    "s3 HEAD": "/{bucket} /{bucket}/{key}",
    "s3 PUT": "/{bucket}/{key} /{bucket}/{key}?partNumber=1&uploadId={id}",
    "s3 POST": "/{bucket}?delete /{bucket}/{key}?uploads /{bucket}/{key}?uploadId={id}",
    "s3 DELETE": "/{bucket}/{key} /{bucket}/{key}?uploadId={id}",
    "s3tables GET": "/tables/ARN/{namespace}/{name}",
}


def candidates(access: Access) -> Iterator[str]:
    for start, paths in UNLISTED.items():
        yield from (f"{start} {path}" for path in paths.split())
    for endpoint in ok(Rest(access).get("/iceberg/v1/config"))["endpoints"]:
        yield "iceberg " + endpoint.replace(" /", " /iceberg/")
    model = aws.client(access, "s3tables").meta.service_model
    for name in model.operation_names:
        http = model.operation_model(name).http
        yield f"s3tables {http['method']} " + re.sub(r"{\w+(ARN|Arn)}", "ARN", http["requestUri"])
    for service in ("glue", "iam", "sts"):
        yield from (
            f"{service} {it}" for it in aws.client(access, service).meta.service_model.operation_names
        )
