//! The actions that Floeberg decides, and sets of them.

use std::fmt;

use super::pattern::Pattern;

macro_rules! actions {
    ($($service:literal: $($action:ident)*;)*) => {
        /// Something that a caller asks to do, under AWS's name for it.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Action { $($($action,)*)* }

        pub(super) const NAMES: &[&str] = &[$($(concat!($service, ":", stringify!($action)),)*)*];
    };
}

actions! {
    "s3tables":
        CreateTableBucket GetTableBucket ListTableBuckets DeleteTableBucket
        GetTableBucketPolicy PutTableBucketPolicy DeleteTableBucketPolicy
        GetTableBucketEncryption PutTableBucketEncryption DeleteTableBucketEncryption
        GetTableBucketMaintenanceConfiguration PutTableBucketMaintenanceConfiguration
        GetTableBucketMetricsConfiguration PutTableBucketMetricsConfiguration
        DeleteTableBucketMetricsConfiguration GetTableBucketStorageClass PutTableBucketStorageClass
        CreateNamespace GetNamespace ListNamespaces UpdateNamespace DeleteNamespace
        CreateTable GetTable ListTables RenameTable DeleteTable
        GetTableMetadataLocation UpdateTableMetadataLocation GetTableData PutTableData
        GetTablePolicy PutTablePolicy DeleteTablePolicy
        GetTableEncryption PutTableEncryption GetTableStorageClass PutTableStorageClass
        GetTableMaintenanceConfiguration PutTableMaintenanceConfiguration GetTableMaintenanceJobStatus
        GetTableRecordExpirationConfiguration PutTableRecordExpirationConfiguration
        GetTableRecordExpirationJobStatus GetChannel
        GetTableBucketReplication PutTableBucketReplication DeleteTableBucketReplication
        GetTableReplication PutTableReplication DeleteTableReplication DisassociateTableReplication
        GetTableReplicationStatus
        ListTagsForResource TagResource UntagResource;
    "floeberg":
        SetTableOwner UseSource Backup SetBucketQuota AppendRows EraseRows HashValues;
    "sts":
        AssumeRole AssumeRoleWithWebIdentity;
    "iam":
        CreateUser GetUser ListUsers DeleteUser TagUser UntagUser ListUserTags
        CreateGroup GetGroup ListGroups DeleteGroup AddUserToGroup RemoveUserFromGroup ListGroupsForUser
        CreateRole GetRole ListRoles UpdateRole DeleteRole UpdateAssumeRolePolicy
        TagRole UntagRole ListRoleTags PassRole
        CreateAccessKey ListAccessKeys UpdateAccessKey DeleteAccessKey
        PutUserPolicy GetUserPolicy ListUserPolicies DeleteUserPolicy
        PutGroupPolicy GetGroupPolicy ListGroupPolicies DeleteGroupPolicy
        PutRolePolicy GetRolePolicy ListRolePolicies DeleteRolePolicy
        AttachUserPolicy DetachUserPolicy ListAttachedUserPolicies
        AttachGroupPolicy DetachGroupPolicy ListAttachedGroupPolicies
        AttachRolePolicy DetachRolePolicy ListAttachedRolePolicies
        CreatePolicy GetPolicy ListPolicies DeletePolicy ListEntitiesForPolicy
        TagPolicy UntagPolicy ListPolicyTags
        CreatePolicyVersion GetPolicyVersion ListPolicyVersions SetDefaultPolicyVersion DeletePolicyVersion;
}

#[rustfmt::skip]
const READS: &[Action] = {
    use Action::*;
    &[
        GetTableBucket, ListTableBuckets, GetTableBucketPolicy, GetTableBucketEncryption,
        GetTableBucketMaintenanceConfiguration, GetTableBucketMetricsConfiguration,
        GetTableBucketStorageClass, GetNamespace, ListNamespaces, GetTable, ListTables,
        GetTableMetadataLocation, GetTableData, GetTablePolicy, GetTableEncryption, GetTableStorageClass,
        GetTableMaintenanceConfiguration, GetTableMaintenanceJobStatus, ListTagsForResource, GetUser,
        ListUsers, ListUserTags, GetGroup, ListGroups, ListGroupsForUser, GetRole, ListRoles, ListRoleTags,
        ListAccessKeys, GetUserPolicy, ListUserPolicies, GetGroupPolicy, ListGroupPolicies, GetRolePolicy,
        ListRolePolicies, ListAttachedUserPolicies, ListAttachedGroupPolicies, ListAttachedRolePolicies,
        GetPolicy, ListPolicies, ListEntitiesForPolicy, ListPolicyTags, GetPolicyVersion, ListPolicyVersions,
        GetTableRecordExpirationConfiguration, GetTableRecordExpirationJobStatus, GetChannel,
        GetTableBucketReplication, GetTableReplication, GetTableReplicationStatus,
    ]
};

/// AWS's other `s3tables` actions. No request needs one, but a policy written for AWS may name them.
const OTHER_S3TABLES: &str = "
    GetTableBucketLogging PutTableBucketLogging PutRows
    StartTableMigration SyncTableMigration UpdateTableMigration CompleteTableMigration
    GetTableMigration ListTableMigrations GetStorageLensConfiguration PutStorageLensConfiguration
    DeleteStorageLensConfiguration ListStorageLensConfigurations";

const _: () = assert!(NAMES.len() <= u128::BITS as usize);

impl Action {
    /// The name with its service, such as `s3tables:GetTable`.
    pub fn name(self) -> &'static str {
        NAMES[self as usize]
    }

    /// Whether it only reads. An action that is not named here counts as a change, and so is audited.
    pub fn is_read(self) -> bool {
        READS.contains(&self)
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A set of actions. Wildcards are resolved once, when a policy is parsed.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Actions(u128);

impl Actions {
    /// Adds what `text` names. A misspelt name is refused, because a Deny of it would stop nothing.
    pub(super) fn add(&mut self, text: &str) -> Result<(), String> {
        let folded = text.to_ascii_lowercase();
        let legal = |part: &str| {
            !part.is_empty() && part.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_*?".contains(&b))
        };
        let service = match folded.split_once(':') {
            Some((service, name)) if legal(service) && legal(name) => service,
            None if text == "*" => text,
            _ => return Err(format!("{text:?} is not an action such as \"s3tables:GetTable\"")),
        };
        let pattern = Pattern::glob(&folded);
        let matches = |name: &str| pattern.matches(&name.to_ascii_lowercase(), &|_| None);
        let named = NAMES.iter().enumerate().filter(|(_, name)| matches(name));
        let bits = named.fold(0, |bits, (index, _)| bits | 1 << index);
        let on_aws = || OTHER_S3TABLES.split_whitespace().any(|name| matches(&format!("s3tables:{name}")));
        if bits == 0 && ["s3tables", "floeberg"].contains(&service) && !on_aws() {
            return Err(format!("{text:?} names no action of {service}"));
        }
        self.0 |= bits;
        Ok(())
    }

    pub(super) fn complement(self) -> Self {
        Self(!self.0)
    }

    pub(super) fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Whether none of them is used for anything else.
    pub(super) fn only_concern_replication(self) -> bool {
        let named = NAMES.iter().enumerate().filter(|(index, _)| self.0 >> index & 1 == 1);
        named.into_iter().all(|(_, name)| name.contains("Replication") || *name == Action::PassRole.name())
    }

    pub(super) fn contains(self, action: Action) -> bool {
        self.0 >> action as usize & 1 == 1
    }
}
