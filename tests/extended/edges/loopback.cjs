// Preloaded into Node servers, which would otherwise listen on every interface.
const { prototype } = require("node:net").Server;
const listen = prototype._listen2;

prototype._listen2 = function (_address, port, _family, ...rest) {
  listen.call(this, "127.0.0.1", port, 4, ...rest);
};
