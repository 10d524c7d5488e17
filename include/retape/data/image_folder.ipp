#pragma once

#include <algorithm>
#include <filesystem>
#include <set>
#include <string_view>
#include <vector>

#include "retape/data/image_folder.hpp"

namespace retape::detail {

inline constexpr std::string_view image_folder_op = "read_image_folder";

/// What one folder holds, sorted by name, without what operating systems and editors leave behind.
struct FolderListing {
  std::vector<std::filesystem::path> folders;
  std::vector<std::filesystem::path> images;
  Index others = 0;

  explicit FolderListing(const std::filesystem::path& folder) {
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
      const std::filesystem::path name = entry.path().filename();
      if (name.string().starts_with('.') ||
          is_named(name, {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "lost+found",
                          "$recycle.bin", "#recycle", "@recycle", "#snapshot",
                          "system volume information", "__pycache__"})) {
        continue;
      }
      require(!entry.is_symlink() || entry.exists(), image_folder_op, entry.path().string(),
              ": the link's target does not exist");
      if (entry.is_directory()) {
        folders.push_back(entry.path());
      } else if (is_named(name.extension(),
                          {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".gif", ".tif",
                           ".tiff", ".bmp", ".ppm", ".pgm", ".pnm", ".heic", ".heif", ".avif"})) {
        images.push_back(entry.path());
      } else {
        ++others;
      }
    }
    const auto by_bytes = [](const auto& a, const auto& b) { return a.native() < b.native(); };
    std::sort(folders.begin(), folders.end(), by_bytes);
    std::sort(images.begin(), images.end(), by_bytes);
  }
};

/// Throws if the subfolders are splits rather than classes. "train" can be a class, so it counts as
/// a split only beside another split, or as the only folder.
inline void refuse_splits(const std::filesystem::path& root, const FolderListing& listing) {
  const std::filesystem::path* training = nullptr;
  bool held_out = false;
  for (const std::filesystem::path& folder : listing.folders) {
    if (is_named(folder.filename(), {"train", "training"})) training = &folder;
    held_out |= is_named(folder.filename(), {"val", "valid", "validation", "test", "testing"});
  }
  if (training != nullptr && (held_out || listing.folders.size() == 1)) {
    fail(image_folder_op, root.string(),
         ": its subfolders are splits, not classes; give one of them, such as ",
         training->string());
  }
}

/// Adds the images in and under `folder`. It enters no folder twice, and none that is in `seen`.
inline void add_images(const std::filesystem::path& folder, std::set<std::filesystem::path> seen,
                       data::ImageFolder& set) {
  std::vector<std::filesystem::path> pending{folder};
  while (!pending.empty()) {
    const std::filesystem::path next = pending.back();
    pending.pop_back();
    if (!seen.insert(std::filesystem::canonical(next)).second) continue;
    const FolderListing listing(next);
    set.files.insert(set.files.end(), listing.images.begin(), listing.images.end());
    set.ignored += listing.others;
    pending.insert(pending.end(), listing.folders.rbegin(), listing.folders.rend());
  }
}

/// A link to the root or above it would bring in other classes, or other splits.
inline std::set<std::filesystem::path> at_or_above(const std::filesystem::path& root) {
  std::set<std::filesystem::path> above;
  for (auto up = std::filesystem::canonical(root); above.insert(up).second;) up = up.parent_path();
  return above;
}

inline data::ImageFolder list_all(const std::filesystem::path& root) {
  std::set<std::filesystem::path> above = at_or_above(root);
  above.erase(std::filesystem::canonical(root));
  data::ImageFolder set;
  add_images(root, above, set);
  require(!set.files.empty(), image_folder_op, root.string(),
          ": it has no images (.jpg, .png, .webp and the like)");
  return set;
}

inline data::ImageFolder list_classes(const std::filesystem::path& root) {
  const FolderListing listing(root);
  refuse_splits(root, listing);
  if (!listing.images.empty()) {
    fail(image_folder_op, listing.images.front().string(),
         ": it has no class, since it lies directly in ", root.string(),
         "; images belong in one subfolder per class");
  }
  require(!listing.folders.empty(), image_folder_op, root.string(),
          ": found no classes; images belong in one subfolder per class");

  const std::set<std::filesystem::path> above = at_or_above(root);
  data::ImageFolder set;
  set.ignored = listing.others;
  for (const std::filesystem::path& folder : listing.folders) {
    if (above.contains(std::filesystem::canonical(folder))) continue;
    add_images(folder, above, set);
    require(set.files.size() > set.labels.size(), image_folder_op, folder.string(),
            ": this class has no images (.jpg, .png, .webp and the like)");
    set.labels.resize(set.files.size(), std::ssize(set.classes));
    set.classes.push_back(folder.filename().string());
  }
  require(!set.classes.empty(), image_folder_op, root.string(),
          ": found no classes, only links that lead back to it");
  return set;
}

inline data::ImageFolder naming_failures(
    const std::filesystem::path& root,
    data::ImageFolder (*list)(const std::filesystem::path&)) try {
  return list(root);
} catch (const std::filesystem::filesystem_error& error) {
  fail(image_folder_op, (error.path1().empty() ? root : error.path1()).string(), ": ",
       error.code().message());
}

}  // namespace retape::detail

namespace retape::data {

RETAPE_INLINE ImageFolder read_image_folder(const std::filesystem::path& root) {
  return detail::naming_failures(root, detail::list_classes);
}

RETAPE_INLINE std::vector<std::filesystem::path> list_images(const std::filesystem::path& folder) {
  return detail::naming_failures(folder, detail::list_all).files;
}

}  // namespace retape::data
