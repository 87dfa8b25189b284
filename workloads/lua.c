/* The Lua interpreter, with all its standard libraries, runs lua.lua. */
#include "lua.h"
#include "driver.h"
#include "lauxlib.h"
#include "lualib.h"

static const char script[] = {
#embed "lua.lua"
};

static int digest_string(lua_State *lua) {
  size_t size;
  const char *text = luaL_checklstring(lua, 1, &size);
  lua_pushinteger(lua, digest(DIGEST_START, text, size));
  return 1;
}

int main(void) {
  lua_State *lua = luaL_newstate();
  CHECK(lua != NULL);
  luaL_openlibs(lua);
  lua_register(lua, "digest", digest_string);
  if (luaL_loadbuffer(lua, script, sizeof script, "@lua.lua") != LUA_OK ||
      lua_pcall(lua, 0, 0, 0) != LUA_OK) {
    fprintf(stderr, "%s\n", lua_tostring(lua, -1));
    return EXIT_FAILURE;
  }
  lua_close(lua);
}
