// The order in which tiles are computed, and how the last ones are split along k.
#pragma once

#include "tensor.cuh"

struct Work {
    int m, n;  // the corner of the tile
    int first_step, steps;
    int split;       // which share of k
    int split_tile;  // which of the tiles that are split; negative for a whole one
};

// Tiles are visited in bands of a few rows, column by column, so that those in flight share their
// operands in L2. Odd bands run backwards and start on columns that are still there.
// Tiles past `whole` would leave multiprocessors idle, so each becomes `splits` pieces of work.
struct Schedule {
    Divisor band_tiles, band_rows, last_band_rows, split_tiles;
    int last_band, tile_columns;
    int whole, pieces, splits;
    int steps, split_steps;

    template <int TILE_M, int TILE_N>
    __device__ Work work(int piece) const {
        Work work{0, 0, 0, steps, 0, -1};
        int tile = piece;
        if (piece >= whole) {
            const auto [split, split_tile] = split_tiles.divide(piece - whole);
            const int first_step = split * split_steps;
            work = {0, 0, first_step, min(split_steps, steps - first_step), split, split_tile};
            tile = whole + split_tile;
        }
        const auto [band, in_band] = band_tiles.divide(tile);
        const auto [column, row] =
            band == last_band ? last_band_rows.divide(in_band) : band_rows.divide(in_band);
        work.m = (band * band_rows.value + row) * TILE_M;
        work.n = (band % 2 ? tile_columns - 1 - column : column) * TILE_N;
        return work;
    }
};
