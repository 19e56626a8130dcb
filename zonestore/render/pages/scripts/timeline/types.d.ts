// Times are nanoseconds from the trace's origin. A strip is one lane of one layer, or a plot; -1 is that of the frames.

export interface Outline {
  title: string;
  origin: string;
  since: number;
  until: number;
  medianFrame: number | null;
  contexts: { name: string[]; kind: string[]; firstTrack: number[]; hasZones: boolean[] };
  tracks: { name: string[]; id: (string | null)[]; firstStrip: number[] };
  strips: { layer: string[]; kind: string[]; levels: number[]; unit: (string | null)[] };
}

export interface Label {
  path: number;
  name: string;
  hue: number;
  isWork: boolean;
  // Beside a base: this name's mean duration over the base's.
  ratio?: number;
  colour?: number;
}

// For each level and bucket of time: the longest zone that starts there, and how many do. A duration of -1 never ends.
export interface Tile {
  since: number;
  until: number;
  // Buckets are 2^shift long, and one begins at `grid`.
  shift: number;
  grid: number;
  levels: number;
  start: Float64Array;
  duration: Float64Array;
  level: Float64Array;
  count: Float64Array;
  label: Float64Array;
  labels: Label[];
  // For a plot: each bucket's lowest, highest and last value.
  values?: Float64Array[];
  // The search that it was asked with, and what that finds.
  text?: string;
  matches?: Tile;
}

export interface Ref {
  layer: string;
  id: number;
}

export interface Place extends Ref {
  strip: number;
  level: number;
  start: number;
  duration: number;
  name: string;
}

export interface Description extends Place {
  facts: [string, string][];
  args: [string, string][];
  stack: string[];
  arrows: (Place & { type: string; isIncoming: boolean })[];
}

export interface Standing {
  edges: number[];
  counts: number[];
  shorter: number;
  isOfAll: boolean;
}

export interface Summary {
  rows: Record<string, unknown>[];
  leftOut: number;
  trees: Record<string, unknown>[];
  remark?: string;
}

// A critical path. A leg is a stretch of it on one strip, and `rows` has its time by name.
export interface Path {
  range: Range;
  length: number;
  legs: { strip: number[]; since: number[]; until: number[] };
  rows: Record<string, unknown>[];
}

// Where a timeline gets its data: a server, or the page itself.
export interface Source {
  outline: Outline;
  // Whether it has only some of the zones.
  isCoarse?: boolean;
  // `progress` is null unless some tiles are still being prepared.
  tiles(
    strips: number[],
    since: number,
    until: number,
    shift: number,
    text: string,
  ): Promise<{ tiles: Map<number, Tile>; progress: number | null }>;
  pick(strip: number, tile: Tile, at: number): Promise<Ref>;
  describe(ref: Ref): Promise<Description>;
  standing(ref: Ref): Promise<Standing | null>;
  count(text: string): Promise<number>;
  next(text: string, start: number, backwards: boolean, after?: Ref): Promise<Ref | null>;
  summarise(since: number, until: number): Promise<Summary>;
  path?(range: Range): Promise<Path>;
  counterpart?(of: { frame: number } | { id: number }): Promise<Place | { start: number } | null>;
  saved?(since: number, until: number, format: string): string;
}

export interface Range {
  since: number;
  until: number;
  frame?: number;
}

// What a page carries. The columns of all strips follow each other, and `steps` and `edges` are differences.
export interface Carried {
  outline: Outline;
  grid: number;
  shift: number;
  // The numbers of the frames of which it has every zone, or null if it has all zones.
  fullFrames: number[] | null;
  sizes: number[];
  steps: number[];
  duration: number[];
  covered: number[];
  level: number[];
  count: number[];
  label: number[];
  values: (number | null)[][];
  labels: { name: number[]; hue: number[]; isWork: number[]; parent: number[] };
  edges: number[][];
  frames: { number: number[]; start: number[]; duration: number[] };
  remarks: string[];
}
