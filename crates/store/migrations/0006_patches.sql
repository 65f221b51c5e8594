-- From this version on, `objects.content` and `trash.content` may describe a document as a patch on another.
-- No table changes. The version is what makes an earlier release refuse the database, rather than fail on such a row.
SELECT 1;
