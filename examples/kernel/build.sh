#!/bin/sh
exec g++ -O2 -shared -fPIC kernel.cpp -o square_t/kernel.so
