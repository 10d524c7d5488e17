# Turns the C++ blocks of Markdown pages into one file. Each block becomes a function in its page's
# namespace of context.hpp; its includes and its structs go before that function.
function emit() {
  printf "%snamespace docs::on_%s::sample_%d {\n%s", includes, page, ++samples, types
  printf "void run() {\n%s}\n}\n", body
}

BEGIN { print "#include \"docs/context.hpp\"" }

FNR == 1 {
  page = tolower(FILENAME)
  gsub(/^.*\/|\.md$/, "", page)
  gsub(/-/, "_", page)
}

/^```cpp/ { inside = 1; includes = types = body = ""; next }
/^```/ && inside { inside = 0; emit() }
!inside { next }

{ line = "#line " FNR " \"" FILENAME "\"\n" $0 "\n" }
/^#include/ { includes = includes line; next }
/^struct .*[{]$/ { in_type = 1 }
in_type { types = types line; in_type = !/^};/; next }
{ body = body line }

END { if (!samples) print "#error the pages have no samples" }
