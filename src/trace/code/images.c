/* SPDX-License-Identifier: MIT */
#include "trace/code/images.h"

#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "os/files.h"
#include "trace/bytes.h"

void upmu_images_init(struct upmu_images *images)
{
	*images = (struct upmu_images){.lock = PTHREAD_MUTEX_INITIALIZER};
}

void upmu_images_free(struct upmu_images *images)
{
	for (struct upmu_image *image = images->newest; image; image = image->older)
		if (image->bytes && image->kind != UPMU_IMAGE_MEMORY)
			munmap((void *)image->bytes, image->size);
	upmu_arena_free(&images->arena);
}

struct upmu_image *upmu_image_add(struct upmu_images *images, enum upmu_image_kind kind,
                                  const char *name)
{
	struct upmu_image *image = upmu_arena_alloc(&images->arena, sizeof *image);

	if (!image)
		return NULL;
	*image = (struct upmu_image){
		.older = images->newest,
		.kind = kind,
		.name = upmu_arena_copy(&images->arena, name, strlen(name)),
		.path = "",
		.problem = "",
		.build_id_text = "",
		.was_sought = kind == UPMU_IMAGE_MEMORY,
	};
	return images->newest = image;
}

static const char *in_hexadecimal(struct upmu_images *images, const uint8_t *id, size_t bytes)
{
	char text[2 * UPMU_BUILD_ID_BYTES + 1];

	for (size_t i = 0; i < bytes; i++)
		snprintf(text + 2 * i, 3, "%02x", id[i]);
	return upmu_arena_copy(&images->arena, text, 2 * bytes);
}

/* Old recordings pad a shorter ID with zeros, and do not give its length. */
static size_t unpadded(const uint8_t *id, size_t bytes)
{
	while (bytes >= 4 && !upmu_load32(id + bytes - 4))
		bytes -= 4;
	return bytes;
}

void upmu_image_expect(struct upmu_images *images, struct upmu_image *image,
                       const uint8_t *build_id, size_t bytes)
{
	bytes = unpadded(build_id, upmu_least(bytes, UPMU_BUILD_ID_BYTES));
	memset(image->build_id, 0, sizeof image->build_id);
	memcpy(image->build_id, build_id, bytes);
	image->build_id_text = in_hexadecimal(images, build_id, bytes);
}

/* Why these bytes are not the image, as the rest of a sentence; or NULL. */
static const char *objection(struct upmu_images *images, const struct upmu_image *image,
                             const uint8_t *bytes, size_t size)
{
	uint8_t id[UPMU_BUILD_ID_BYTES];
	struct upmu_elf elf;
	bool is_elf = upmu_elf_open(&elf, bytes, size);

	if (image->kind == UPMU_IMAGE_DUMP)
		return NULL;
	if (!is_elf && image->kind == UPMU_IMAGE_KERNEL)
		return "is not an ELF file";
	/* A copy of /proc/kcore has no build id of its own. */
	if (*image->build_id_text && !(is_elf && elf.type == ET_CORE)) {
		if (!is_elf || !upmu_elf_build_id(&elf, id))
			return upmu_arena_printf(&images->arena,
			                         "has no build id, but the recording has %s",
			                         image->build_id_text);
		if (memcmp(id, image->build_id, sizeof id) != 0)
			return upmu_arena_printf(
				&images->arena, "has build id %s, but the recording has %s",
				in_hexadecimal(images, id, unpadded(id, sizeof id)),
				image->build_id_text);
	}
	if (is_elf && elf.machine != EM_AARCH64 && elf.machine != EM_ARM)
		return "is not Arm code";
	return NULL;
}

/* Keeps the first problem that is more than the file's absence. */
static bool try_path(struct upmu_images *images, struct upmu_image *image, const char *path)
{
	const char *problem = NULL;
	struct stat status;

	/* A recording may name a device, which must not even be opened. */
	if (stat(path, &status) != 0) {
		if (errno == ENOENT || errno == ENOTDIR)
			return false;
		problem = upmu_arena_printf(&images->arena, "cannot be read: %s",
		                            upmu_errno_text(errno));
	} else if (!S_ISREG(status.st_mode) || !status.st_size) {
		problem = S_ISREG(status.st_mode) ? "is empty" : "is not a regular file";
	}

	int fd = problem ? -1 : upmu_os_open(path, O_RDONLY | O_NONBLOCK);
	void *bytes = MAP_FAILED;
	if (fd >= 0 && fstat(fd, &status) == 0)
		bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (bytes == MAP_FAILED && !problem)
		problem = upmu_arena_printf(&images->arena, "cannot be read: %s",
		                            upmu_errno_text(fd < 0 ? -fd : errno));
	if (fd >= 0)
		close(fd);
	if (!problem && (problem = objection(images, image, bytes, (size_t)status.st_size)))
		munmap(bytes, (size_t)status.st_size);
	if (problem) {
		if (!*image->problem)
			image->problem = upmu_arena_printf(&images->arena, "%s %s", path, problem);
		return false;
	}
	image->bytes = bytes;
	image->size = (size_t)status.st_size;
	image->path = upmu_arena_copy(&images->arena, path, strlen(path));
	image->problem = "";
	return true;
}

static bool try_cache(struct upmu_images *images, struct upmu_image *image)
{
	/* Old releases of perf link to the file itself. */
	static const char endings[][6] = {"/elf", "/vdso", ""};
	const char *id = image->build_id_text;

	for (size_t i = 0; images->cache && *id && i < UPMU_LENGTH(endings); i++)
		if (try_path(images, image,
		             UPMU_PATH("%s/.build-id/%.2s/%s%s", images->cache, id, id + 2,
		                       endings[i])))
			return true;
	return false;
}

/* Where beneath symfs a file may be: by its path, then by its name. NULL after the last place. */
static const char *symfs_place(const struct upmu_images *images, const char *name, int turn,
                               struct upmu_path *path)
{
	const char *slash = strrchr(name, '/');

	if (images->symfs && turn == 0)
		return upmu_path_format(path, "%s/%s", images->symfs, name + (*name == '/'));
	return images->symfs && turn == 1 && slash
	               ? upmu_path_format(path, "%s%s", images->symfs, slash)
	               : NULL;
}

static bool try_symfs(struct upmu_images *images, struct upmu_image *image)
{
	struct upmu_path path;

	for (int turn = 0; symfs_place(images, image->name, turn, &path); turn++)
		if (try_path(images, image, path.text))
			return true;
	return false;
}

void upmu_image_place_dump(struct upmu_images *images, struct upmu_image *image,
                           const char *own_path)
{
	struct upmu_path path;

	image->path = own_path;
	for (int turn = 0;
	     upmu_os_exists(image->path) < 0 && symfs_place(images, image->name, turn, &path);
	     turn++)
		if (upmu_os_exists(path.text) == 0)
			image->path = upmu_arena_copy(&images->arena, path.text, strlen(path.text));
}

/* Gives what to say if it was nowhere. */
static const char *seek(struct upmu_images *images, struct upmu_image *image)
{
	const char *name = image->name, *given = image->path;

	image->path = "";
	if (image->kind == UPMU_IMAGE_DUMP) {
		try_path(images, image, given);
		return images->symfs ? "the snapshot lacks this file, and it is not under the "
		                       "symfs folder"
		                     : "the snapshot lacks this file; give its folder with --symfs";
	}
	if (image->kind == UPMU_IMAGE_KERNEL) {
		if (*given)
			try_path(images, image, given);
		else
			try_cache(images, image);
		return "the kernel's code is not in the recording; give its vmlinux";
	}
	if (upmu_starts_with(name, "//anon") || upmu_starts_with(name, "[anon"))
		return "this code was made while the program ran, and no file holds it";
	if (upmu_ends_with(name, ".ko") || strstr(name, ".ko."))
		return "a module's code changes as it is loaded; give a copy of kcore as vmlinux";
	if (!try_symfs(images, image) && !(*name == '/' && try_path(images, image, name)))
		try_cache(images, image);
	return images->symfs
	               ? "it is not under the symfs folder, at its path, or in the build-id cache"
	               : "it is not at its path or in the build-id cache; give its folder with "
	                 "--symfs";
}

void upmu_image_load(struct upmu_images *images, struct upmu_image *image)
{
	if (__atomic_load_n(&image->was_sought, __ATOMIC_ACQUIRE))
		return;
	pthread_mutex_lock(&images->lock);
	if (!image->was_sought) {
		const char *absence = seek(images, image);

		if (!image->bytes && !*image->problem)
			image->problem = absence;
		__atomic_store_n(&image->was_sought, true, __ATOMIC_RELEASE);
	}
	pthread_mutex_unlock(&images->lock);
}
