apiVersion: v2
name: floeberg
description: An Iceberg catalog and the encrypted S3 storage under it
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.25.0-0"
