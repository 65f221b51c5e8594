/* Preloaded into a process, this keeps a copy of what a power cut would leave: each file as it was at its last sync,
 * and each directory's entries as they were at its last sync. The copies go to $POWER_CUT_DISK, named by inode. */
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

/* An inode's number may be used again, so its time of birth is part of its name. */
static int identify(int at, const char *path, char *name, int *is_directory) {
    struct statx found;
    if (statx(at, path, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, STATX_INO | STATX_BTIME | STATX_TYPE, &found)) return -1;
    sprintf(name, "%llu-%lld.%u", found.stx_ino, found.stx_btime.tv_sec, found.stx_btime.tv_nsec);
    *is_directory = S_ISDIR(found.stx_mode);
    return 0;
}

static void list(const char *source, FILE *out) {
    char name[80];
    int is_directory;
    DIR *directory = opendir(source);
    for (struct dirent *entry; directory && (entry = readdir(directory));)
        if (entry->d_name[0] != '.' && !identify(dirfd(directory), entry->d_name, name, &is_directory))
            fprintf(out, "%c %s %s\n", is_directory ? 'd' : 'f', name, entry->d_name);
    if (directory) closedir(directory);
}

/* Closing a second descriptor would drop SQLite's locks, so one that can be read is used as it is. */
static void copy(int file, const char *source, FILE *out) {
    char buffer[1 << 16];
    int in = (fcntl(file, F_GETFL) & O_ACCMODE) == O_WRONLY ? open(source, O_RDONLY) : file;
    ssize_t length;
    for (off_t at = 0; (length = pread(in, buffer, sizeof buffer, at)) > 0; at += length) fwrite(buffer, 1, length, out);
    if (in != file) close(in);
}

int fsync(int file) {
    char name[80], source[40], draft[4096], kept[4096];
    int is_directory;
    if (identify(file, "", name, &is_directory)) return -1;
    sprintf(source, "/proc/self/fd/%d", file);
    snprintf(draft, sizeof draft, "%s/draft-%d", getenv("POWER_CUT_DISK"), getpid());
    snprintf(kept, sizeof kept, "%s/%s", getenv("POWER_CUT_DISK"), name);
    pthread_mutex_lock(&turn);
    FILE *out = fopen(draft, "w");
    if (!out) abort();
    if (is_directory) list(source, out); else copy(file, source, out);
    if (fclose(out) || rename(draft, kept)) abort();
    pthread_mutex_unlock(&turn);
    return 0;
}

int fdatasync(int file) { return fsync(file); }
