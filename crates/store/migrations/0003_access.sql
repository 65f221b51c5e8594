CREATE TABLE accounts (
    id         TEXT PRIMARY KEY,
    name       TEXT NOT NULL UNIQUE,
    created_at BIGINT NOT NULL
) /*sqlite WITHOUT ROWID*/;

-- Roots, users, groups, roles and managed policies. An id is never used again, so nothing that names
-- one passes to a later holder of the name. A root's id is its account's.
CREATE TABLE entities (
    id              TEXT PRIMARY KEY,
    account         TEXT NOT NULL REFERENCES accounts (id),
    kind            TEXT NOT NULL,
    name            TEXT NOT NULL,
    -- The name in lower case, since names may not differ by case alone.
    folded          BYTEA NOT NULL,
    path            TEXT NOT NULL,
    description     BYTEA NOT NULL,
    created_at      BIGINT NOT NULL,
    -- A role's longest session, in seconds.
    max_session     BIGINT NOT NULL,
    -- A managed policy's version in force, and the last number that it gave out.
    default_version BIGINT NOT NULL,
    last_version    BIGINT NOT NULL,
    UNIQUE (account, kind, folded)
) /*sqlite WITHOUT ROWID*/;

-- A user's membership of a group, or a managed policy's attachment to a user, group or role.
CREATE TABLE links (
    holder TEXT NOT NULL REFERENCES entities (id),
    target TEXT NOT NULL REFERENCES entities (id),
    PRIMARY KEY (holder, target)
) /*sqlite WITHOUT ROWID*/;
CREATE INDEX links_by_target ON links (target);

-- Named texts of an entity, in sets: inline policies, a managed policy's versions, a trust policy, tags.
CREATE TABLE entity_texts (
    entity     TEXT NOT NULL REFERENCES entities (id),
    family     TEXT NOT NULL,
    name       BYTEA NOT NULL,
    value      BYTEA NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (entity, family, name)
);

-- Secrets are encrypted under the master key.
CREATE TABLE access_keys (
    id         TEXT PRIMARY KEY,
    principal  TEXT NOT NULL REFERENCES entities (id),
    secret     BYTEA NOT NULL,
    active     BIGINT NOT NULL,
    created_at BIGINT NOT NULL
) /*sqlite WITHOUT ROWID*/;
CREATE INDEX access_keys_by_principal ON access_keys (principal);
