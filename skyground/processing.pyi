from processing import *
