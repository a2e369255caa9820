// As Sentry does, this reads the origin of the performance clock only once.
const { timeOrigin } = performance;
const read = () => ({
  performance: performance.now() / 1000,
  hrtime: Number(process.hrtime.bigint()) / 1e9,
  uptime: require('os').uptime(),
});

let began, wall, expired, timer;
let ticks = [];
setInterval(() => ticks.push(Date.now()), 1000);

function restart() {
  [began, wall, expired, ticks] = [read(), Date.now(), false, []];
  clearTimeout(timer);
  timer = setTimeout(() => (expired = true), 10_000);
}

restart();

exports.main = () => {
  const now = Date.now();
  const clocks = Object.fromEntries(Object.entries(read()).map(([name, value]) => [name, value - began[name]]));
  clocks.fromOrigin = (timeOrigin + performance.now() - wall) / 1000;
  const answer = { wall: (now - wall) / 1000, clocks, expired, ticks: ticks.filter((at) => now - at < 3000).length };
  restart();
  return answer;
};
